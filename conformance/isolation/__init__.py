"""Runs jobs in other processes. Only this folder knows the operating system.

handle ── supervisor ── host ── a fork of the host for each job, or the host itself
"""
