"""The loops that people train with. They use only an env's public methods."""
