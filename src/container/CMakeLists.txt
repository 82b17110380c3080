# Reading an engine's command line is also how run knows when to warn.
target_sources(gpuseat_core PRIVATE command.cpp)

add_executable(gpuseat-container main.cpp seat_options.cpp)
add_dependencies(gpuseat gpuseat-container)
target_compile_definitions(gpuseat-container PRIVATE GPUSEAT_VERSION="${PROJECT_VERSION}")
target_compile_options(gpuseat-container PRIVATE $<$<CONFIG:Release>:-Os>)
target_link_libraries(gpuseat-container PRIVATE gpuseat_core)
set_target_properties(gpuseat-container PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
link_self_contained(gpuseat-container)
install(TARGETS gpuseat-container RUNTIME DESTINATION bin)
