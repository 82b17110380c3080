function(gpuseat_program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${ARGN})
  target_compile_definitions(${name} PRIVATE GPUSEAT_VERSION="${PROJECT_VERSION}")
  target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O1>)
  # Loading libstdc++ would cost as much as the whole launch, and conda brings its own.
  if(NOT GPUSEAT_SANITIZE)
    target_link_options(${name} PRIVATE
      -static-libstdc++ -static-libgcc -Wl,--as-needed -Wl,--gc-sections)
  endif()
endfunction()

function(gpuseat_installed_program name directory source)
  gpuseat_program(${name} programs/${source} ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${directory})
  install(TARGETS ${name} RUNTIME DESTINATION ${directory})
endfunction()

gpuseat_installed_program(gpuseat bin gpuseat.cpp gpuseat_cli)
gpuseat_installed_program(gpuseat-container bin container.cpp gpuseat_prepare)
gpuseat_installed_program(gpuseat-diagnose ${shim_directory} diagnose.cpp gpuseat_cli gpuseat_diagnose)
gpuseat_installed_program(gpuseat-handoff ${shim_directory} handoff.cpp gpuseat_handoff)
gpuseat_installed_program(gpuseat-rank-cores ${shim_directory} rank_cores.cpp gpuseat_prepare)
gpuseat_use_kept_libraries(gpuseat-diagnose .)
add_dependencies(gpuseat
  gpuseat-container gpuseat-diagnose gpuseat-handoff gpuseat-rank-cores gpuseat_shim)

add_subdirectory(manual)
