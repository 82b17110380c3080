target_sources(gpuseat_core PRIVATE
  containers.cpp
  escape.cpp
  execute.cpp
  options.cpp
  terminal_servers.cpp
  wrappers.cpp)
set_source_files_properties(execute.cpp TARGET_DIRECTORY gpuseat_core PROPERTIES
  COMPILE_DEFINITIONS "GPUSEAT_SHIM_NAME=\"${shim_name}\"")

add_executable(gpuseat-handoff main.cpp)
add_dependencies(gpuseat gpuseat-handoff)
target_compile_options(gpuseat-handoff PRIVATE $<$<CONFIG:Release>:-Os>)
target_link_libraries(gpuseat-handoff PRIVATE gpuseat_core)
set_target_properties(gpuseat-handoff PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${shim_directory})
link_self_contained(gpuseat-handoff)
install(TARGETS gpuseat-handoff RUNTIME DESTINATION ${shim_directory})
