target_sources(gpuseat_core PRIVATE
  core_share.cpp
  cpus.cpp
  defaults.cpp
  launcher.cpp
  numerics.cpp
  review.cpp
  tensor_cores.cpp
  threads.cpp
  tune.cpp
  variables.cpp)

add_executable(gpuseat-rank-cores rank_main.cpp)
add_dependencies(gpuseat gpuseat-rank-cores)
target_link_libraries(gpuseat-rank-cores PRIVATE gpuseat_core)
set_target_properties(gpuseat-rank-cores PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${shim_directory})
link_self_contained(gpuseat-rank-cores)
install(TARGETS gpuseat-rank-cores RUNTIME DESTINATION ${shim_directory})
