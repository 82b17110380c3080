# The files of data/, as the string constants that embedded.hpp declares.
set(embedded "#include \"diagnose/embedded.hpp\"\nusing namespace std::string_view_literals;\n")
foreach(name architectures.tsv builds.tsv causes.toml context.toml drivers.tsv libraries.tsv)
  set(file ${PROJECT_SOURCE_DIR}/data/${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} text)
  string(MAKE_C_IDENTIFIER ${name} constant)
  string(APPEND embedded "const std::string_view gpuseat::diagnose::embedded::${constant} =\n"
    "R\"embedded(${text})embedded\"sv;\n")
endforeach()
# Copied only if it differs, so that configuring again rebuilds nothing.
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/embedded.new "${embedded}")
configure_file(${CMAKE_CURRENT_BINARY_DIR}/embedded.new embedded.cpp COPYONLY)

add_library(gpuseat_diagnose STATIC
  ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp
  advice.cpp
  doctor.cpp
  explain.cpp
  files.cpp
  log/cleaner.cpp
  log/decoding.cpp
  log/literal_index.cpp
  log/scanner.cpp
  machine/check_cards.cpp
  machine/check_driver.cpp
  machine/check_shared_memory.cpp
  machine/driver_state.cpp
  machine/kernel.cpp
  pattern.cpp
  python/check_build.cpp
  python/check_by_running.cpp
  python/check_libraries.cpp
  python/cupy.cpp
  python/elf.cpp
  python/environment.cpp
  python/framework.cpp
  python/jax.cpp
  python/loader.cpp
  python/tensorflow.cpp
  python/torch.cpp
  releases.cpp
  report_json.cpp
  report_text.cpp
  rules.cpp
  tables.cpp
  version.cpp)
target_link_libraries(gpuseat_diagnose PUBLIC gpuseat_core PRIVATE dep_json dep_toml dep_re2 dep_zlib)
# Only the files that touch every byte of a log are worth the compiler's time.
target_compile_options(gpuseat_diagnose PRIVATE $<$<CONFIG:Release>:-O1>)
set_source_files_properties(log/cleaner.cpp log/decoding.cpp log/literal_index.cpp log/scanner.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>
  SKIP_PRECOMPILE_HEADERS ON)  # GCC 12 can crash on one that was made at another level

add_executable(gpuseat-diagnose main.cpp)
add_dependencies(gpuseat gpuseat-diagnose)
target_link_libraries(gpuseat-diagnose PRIVATE gpuseat_diagnose)
set_target_properties(gpuseat-diagnose PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${shim_directory})
# It must start under the very LD_LIBRARY_PATH that it is asked to judge.
link_self_contained(gpuseat-diagnose)
gpuseat_use_kept_libraries(gpuseat-diagnose .)
install(TARGETS gpuseat-diagnose RUNTIME DESTINATION ${shim_directory})
