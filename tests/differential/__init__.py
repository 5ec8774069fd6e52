"""Differential testing on seeded random models. docs/testing.md has the command and the rule for judging."""
