"""The clause that each broken wrapper must fail."""

EXPECTED = {
    "gallery.broken_wrappers:RefusesSeeds": "seeding/seed-is-accepted",
    "gallery.broken_wrappers:RefusesOptions": "reset/options-are-accepted",
    "gallery.broken_wrappers:StatisticsIgnoreTheMask": (
        "nested-keys/episode-statistics-survive-a-mask"
    ),
}
