// An empty library with glibc's name, to link the shim against. See CMakeLists.txt.
typedef int nothing;
