# The program finds the shim relative to itself, so the build tree has the installed layout.
set(shim_directory lib/gpuseat)
set(shim_name libgpuseat-shim.so)

add_subdirectory(shim)

find_package(Threads REQUIRED)
add_library(gpuseat_core STATIC
  claim/claim.cpp
  claim/overview.cpp
  claim/survey.cpp
  claim/wait_report.cpp
  claim/waiter.cpp
  cli/arguments.cpp
  cli/batch.cpp
  cli/command.cpp
  cli/completion.cpp
  cli/config.cpp
  cli/diagnose.cpp
  cli/driver_watchdog.cpp
  cli/env.cpp
  cli/help.cpp
  cli/hold.cpp
  cli/json.cpp
  cli/kernel_install.cpp
  cli/kernel_start.cpp
  cli/output.cpp
  cli/owner.cpp
  cli/run.cpp
  cli/seating.cpp
  cli/status.cpp
  cli/status_text.cpp
  cli/sweep.cpp
  core/child.cpp
  core/config_file.cpp
  core/format.cpp
  core/process_tree.cpp
  core/setting_table.cpp
  core/settings.cpp
  core/system.cpp
  core/text.cpp
  core/units.cpp
  ledger/codec.cpp
  ledger/directory.cpp
  ledger/ledger.cpp
  ledger/seat_processes.cpp
  ledger/watcher.cpp
  place/best_set.cpp
  place/board.cpp
  place/demand.cpp
  place/device_names.cpp
  place/placement.cpp
  place/queue.cpp
  prepare/environment.cpp
  prepare/frameworks.cpp
  prepare/installation.cpp
  prepare/preload.cpp
  prepare/reach.cpp
  prepare/trust.cpp
  probe/host.cpp
  probe/machine.cpp
  probe/mask.cpp
  probe/nvml.cpp
  probe/probe.cpp
  probe/ranks.cpp
  probe/topology.cpp
  probe/visibility.cpp
  seat/job_seat.cpp)
target_include_directories(gpuseat_core PUBLIC .)
# The shared library reuses these objects. With hidden symbols that costs the program nothing.
set_target_properties(gpuseat_core PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
# {fmt}'s headers without its header-only switch: core/format.cpp compiles the rest once.
target_include_directories(gpuseat_core SYSTEM PUBLIC
  $<TARGET_PROPERTY:dep_fmt,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_options(gpuseat_core PUBLIC "-DFMT_ASSERT(condition,message)=" -DFMT_DEPRECATED_HEAVY_CORE)
target_compile_options(gpuseat_core PRIVATE -ffunction-sections -fdata-sections $<$<CONFIG:Release>:-Os>)
target_link_libraries(gpuseat_core PRIVATE dep_json dep_toml PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
# Inlines the one call of ceil(), which would make every launch load libm.
set_source_files_properties(core/format.cpp PROPERTIES COMPILE_OPTIONS "-O2;-fno-trapping-math"
  SKIP_PRECOMPILE_HEADERS ON)
set_source_files_properties(prepare/installation.cpp prepare/preload.cpp PROPERTIES COMPILE_DEFINITIONS
  "GPUSEAT_SHIM_DIRECTORY=\"${shim_directory}\";GPUSEAT_SHIM_NAME=\"${shim_name}\"")

add_subdirectory(ranks)

add_executable(gpuseat cli/main.cpp)
add_dependencies(gpuseat gpuseat_shim)
target_compile_definitions(gpuseat PRIVATE GPUSEAT_VERSION="${PROJECT_VERSION}")
target_link_libraries(gpuseat PRIVATE gpuseat_core)
set_target_properties(gpuseat PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

if(GPUSEAT_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(gpuseat_core PUBLIC ${sanitizers} -D_GLIBCXX_ASSERTIONS -g1)
  target_link_options(gpuseat_core PUBLIC ${sanitizers})
endif()

# Loading libstdc++ would cost as much as the whole launch, and conda brings its own.
function(link_self_contained program)
  if(NOT GPUSEAT_SANITIZE)
    target_link_options(${program} PRIVATE
      -static-libstdc++ -static-libgcc -Wl,--as-needed -Wl,--gc-sections)
  endif()
endfunction()
link_self_contained(gpuseat)

add_subdirectory(api)
add_subdirectory(batch)
add_subdirectory(container)
add_subdirectory(diagnose)
add_subdirectory(handoff)
add_subdirectory(manual)
add_subdirectory(startup)
add_subdirectory(sweep)

add_subdirectory(tune)

install(TARGETS gpuseat RUNTIME DESTINATION bin)
