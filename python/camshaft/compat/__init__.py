"""Stand-ins for the packages that scripts written for TensorRT import. docs/migration.md says what they cover.

Installing Camshaft shadows none of those packages. Import one of these in its place, or run the unedited script with
`python -m camshaft.compat script.py`.
"""
