# The system's libraries where installed, else pinned releases. All are used as headers only:
# a shared library more would cost a launch more than everything else gpuseat does.
include_guard(GLOBAL)
include(FetchContent)

function(gpuseat_header_library target header repository tag)
  find_path(GPUSEAT_${target}_INCLUDE_DIR ${header})
  set(include_dir "${GPUSEAT_${target}_INCLUDE_DIR}")
  if(NOT include_dir)
    message(STATUS "${header} is not installed (scripts/setup installs it): fetching ${tag}")
    FetchContent_Declare(${target}
      GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag} GIT_SHALLOW ON
      SOURCE_SUBDIR include)
    FetchContent_MakeAvailable(${target})
    set(include_dir "${${target}_SOURCE_DIR}/include")
  endif()
  add_library(${target} INTERFACE)
  target_include_directories(${target} SYSTEM INTERFACE "${include_dir}")
endfunction()

gpuseat_header_library(dep_fmt fmt/format.h fmtlib/fmt 10.2.1)
gpuseat_header_library(dep_json nlohmann/json.hpp nlohmann/json v3.11.3)
gpuseat_header_library(dep_toml toml++/toml.h marzer/tomlplusplus v3.4.0)
target_compile_definitions(dep_fmt INTERFACE FMT_HEADER_ONLY)
