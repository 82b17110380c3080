"""Downloads the libraries that the build needs, without root. CMake runs it as `-m libraries`.

Each module's `Source` gets one library at a time, or raises `Unavailable`.
"""
