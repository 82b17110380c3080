#pragma once

// What the shim learns from the list of loaded objects, which every C library gives.
namespace gpuseat::shim {

// The file that the shim was loaded from. The first call takes a lock of the loader's, so it
// must come before any fork.
const char* shim_path();

// What dlsym(RTLD_NEXT, name) gives, for where there is no dlsym to ask. Null if there is none.
void* find_in_later_objects(const char* name);

}  // namespace gpuseat::shim
