add_library(gpuseat_shim MODULE
  allocations.cpp
  books.cpp
  child_environment.cpp
  container.cpp
  context_hooks.cpp
  contexts.cpp
  driver.cpp
  exec_hooks.cpp
  graph_hooks.cpp
  graphs.cpp
  init_hook.cpp
  loader.cpp
  lookup_hooks.cpp
  memory_hooks.cpp
  meter.cpp
  physical_memory.cpp
  pools.cpp
  rank_mask.cpp
  seat_account.cpp
  seat_hold.cpp
  start.cpp
  stream_hooks.cpp)
target_include_directories(gpuseat_shim PRIVATE ..)
target_compile_definitions(gpuseat_shim PRIVATE GPUSEAT_SHIM_NAME="${shim_name}")
# Some distributions turn on the C++ library's assertions, which would need that library.
target_compile_options(gpuseat_shim PRIVATE
  -O2 -fno-exceptions -fno-rtti -fno-threadsafe-statics -U_GLIBCXX_ASSERTIONS)
# Linked as C: it is loaded into every process of a job, and must bring nothing but libc.
target_link_libraries(gpuseat_shim PRIVATE -Wl,--as-needed ${CMAKE_DL_LIBS} -pthread)
target_link_options(gpuseat_shim PRIVATE -Wl,--no-undefined -Wl,-Bsymbolic)
set_target_properties(gpuseat_shim PROPERTIES
  OUTPUT_NAME gpuseat-shim
  LINKER_LANGUAGE C
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${shim_directory})

install(TARGETS gpuseat_shim LIBRARY DESTINATION ${shim_directory})
