# Makes the targets dep_fmt, dep_json, dep_toml, dep_re2 and dep_zlib. A source release carries the
# libraries in third_party/. Otherwise the installed ones are used, and the rest are downloaded.
include_guard(GLOBAL)
include(${CMAKE_CURRENT_LIST_DIR}/LinkedLibrary.cmake)
get_filename_component(repository ${CMAKE_CURRENT_LIST_DIR} DIRECTORY)
if(DEFINED ENV{CONDA_PREFIX})
  list(APPEND CMAKE_SYSTEM_PREFIX_PATH $ENV{CONDA_PREFIX})
endif()

# A shared library more would cost a launch more than everything else gpuseat does.
function(gpuseat_header_library name header)
  find_path(GPUSEAT_${name}_INCLUDE ${header} ${ARGN})
  if(EXISTS "${GPUSEAT_${name}_INCLUDE}/${header}")
    add_library(dep_${name} INTERFACE)
    target_include_directories(dep_${name} SYSTEM INTERFACE "${GPUSEAT_${name}_INCLUDE}")
  else()
    unset(GPUSEAT_${name}_INCLUDE CACHE)
  endif()
endfunction()

# The arguments go to find_path and find_library. Sets `missing`.
function(gpuseat_find_libraries)
  set(missing "")
  foreach(library fmt:fmt/format.h json:nlohmann/json.hpp toml:toml++/toml.h re2:re2/re2.h zlib:zlib.h)
    string(REPLACE ":" ";" library ${library})
    list(GET library 0 name)
    if(TARGET dep_${name})
      continue()
    elseif(name MATCHES "re2|zlib")
      gpuseat_linked_library(${library} ${ARGN})
    else()
      gpuseat_header_library(${library} ${ARGN})
    endif()
    if(NOT TARGET dep_${name})
      list(APPEND missing ${name})
    endif()
  endforeach()
  set(missing ${missing} PARENT_SCOPE)
endfunction()

function(gpuseat_compile_carried name directory)
  list(TRANSFORM ARGN PREPEND ${directory}/)
  file(GLOB sources ${ARGN})
  add_library(dep_${name} STATIC EXCLUDE_FROM_ALL ${sources})
  target_include_directories(dep_${name} SYSTEM PUBLIC ${directory})
  target_compile_options(dep_${name} PRIVATE -w $<$<CONFIG:Release>:-O2>)
endfunction()

function(gpuseat_find_only_in directory)
  # Ahead of an installed library that was found unfit, whose headers may be beside another's.
  include_directories(BEFORE SYSTEM ${directory}/include)
  gpuseat_find_libraries(PATHS ${directory}/include ${directory}/lib
    NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  set(missing ${missing} PARENT_SCOPE)
endfunction()

if(EXISTS ${repository}/third_party)
  enable_language(C)
  gpuseat_compile_carried(re2 ${repository}/third_party/re2 re2/*.cc util/rune.cc util/strutil.cc)
  gpuseat_compile_carried(zlib ${repository}/third_party/zlib *.c)
  target_compile_definitions(dep_zlib PRIVATE HAVE_UNISTD_H _LARGEFILE64_SOURCE)
  gpuseat_find_only_in(${repository}/third_party)
  set(GPUSEAT_LICENCES ${repository}/third_party/licences)
else()
  gpuseat_find_libraries()
  set(downloads ${CMAKE_BINARY_DIR}/libraries)
  if(missing)
    find_package(Python3 3.8 QUIET COMPONENTS Interpreter)
    if(Python3_FOUND)
      execute_process(COMMAND ${Python3_EXECUTABLE} -B -m libraries
        --cmake ${CMAKE_COMMAND} ${downloads} ${missing}
        WORKING_DIRECTORY ${repository}/packaging)
    else()
      message(NOTICE "There is no Python 3.8 or later to download the missing libraries with.")
    endif()
  endif()
  if(EXISTS ${downloads}/include)
    gpuseat_find_only_in(${downloads})
    set(GPUSEAT_LICENCES ${downloads}/licences)
  endif()
endif()

if(missing)
  list(JOIN missing ", " missing)
  # packaging/build_backend.py and scripts/common.sh show these lines in place of all others.
  message(NOTICE "gpuseat needs libraries that it could neither find nor download (${missing}). Install them with one of:
  sudo apt install libfmt-dev nlohmann-json3-dev libtomlplusplus-dev libre2-dev zlib1g-dev
  sudo dnf install fmt-devel json-devel tomlplusplus-devel re2-devel zlib-devel
  conda install -c conda-forge fmt nlohmann_json tomlplusplus re2 zlib
Or install a release's wheel or source archive (gpuseat-*.whl, gpuseat-VERSION.tar.gz), which has them.")
  message(FATAL_ERROR "Libraries are missing.")
endif()
target_compile_definitions(dep_fmt INTERFACE FMT_HEADER_ONLY)
