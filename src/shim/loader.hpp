#pragma once

// The loader's own dlsym, since the name leads to the shim's wrapper.
namespace gpuseat::shim {

using Dlsym = void* (*)(void* handle, const char* name);

// Calls nothing that a sanitizer intercepts: those look up their functions before they can run.
Dlsym real_dlsym();

// The definition of `name` that follows the shim's.
void* find_next(const char* name);

}  // namespace gpuseat::shim
