file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(gpuseat_shim MODULE ${sources})
# It redefines functions of libc, so it must not see the headers that the others include.
set_source_files_properties(portable_libc.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(gpuseat_shim PRIVATE gpuseat_abi)
# Some distributions turn on the C++ library's assertions, which would need that library, and
# glibc's, which musl lacks.
target_compile_options(gpuseat_shim PRIVATE
  -O2 -fno-exceptions -fno-rtti -fno-threadsafe-statics -U_GLIBCXX_ASSERTIONS -U_FORTIFY_SOURCE)

# It is loaded into every process of a job, containers included, so it must bring nothing but libc
# and work with any. Linked against an empty libc.so.6, it asks for no symbol versions. A test
# checks that musl and glibc 2.17 have all that it does ask for.
add_library(gpuseat_libc_name SHARED libc_name.c)
target_link_options(gpuseat_libc_name PRIVATE -nostdlib -Wl,-soname,libc.so.6)
set_target_properties(gpuseat_libc_name PROPERTIES NO_SONAME ON)
add_dependencies(gpuseat_shim gpuseat_libc_name)
target_link_libraries(gpuseat_shim PRIVATE
  -Wl,--no-as-needed $<TARGET_FILE:gpuseat_libc_name> -Wl,--as-needed gcc)
# Two segments are mapped sooner than four.
target_link_options(gpuseat_shim PRIVATE -nodefaultlibs -Wl,-Bsymbolic -Wl,-z,noseparate-code)
set_target_properties(gpuseat_shim PROPERTIES
  OUTPUT_NAME gpuseat-shim
  UNITY_BUILD ON
  UNITY_BUILD_BATCH_SIZE 0
  LINKER_LANGUAGE C
  SKIP_BUILD_RPATH ON
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${shim_directory})

install(TARGETS gpuseat_shim LIBRARY DESTINATION ${shim_directory})
