#pragma once

// Before glibc 2.34 these are in libdl, which only a program that can use CUDA is sure to have.
#pragma weak dlerror
#pragma weak dlopen

// The loader's own dlsym, since the name leads to the shim's wrapper.
namespace gpuseat::shim {

using Dlsym = void* (*)(void* handle, const char* name);

// Calls nothing that a sanitizer intercepts: those look up their functions before they can run.
// Null if the program has no libdl, and so cannot call dlsym.
Dlsym real_dlsym();

// The definition of `name` that follows the shim's.
void* find_next(const char* name);

}  // namespace gpuseat::shim
