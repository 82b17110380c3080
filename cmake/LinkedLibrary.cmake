# Finds RE2 or zlib, static where there is a choice, and proves the find by linking a program.

set(gpuseat_re2_file re2)
set(gpuseat_re2_use "return RE2::FullMatch(\"a\", \"a\");")
set(gpuseat_zlib_file z)
set(gpuseat_zlib_use "return gzread(gzopen(\"a\", \"r\"), nullptr, 0);")

# From 2023 RE2 needs Abseil, and some builds need ICU. The linker picks the parts that are used:
# pkg-config takes minutes to walk Abseil's files.
function(gpuseat_re2_companions library output)
  get_filename_component(directory ${library} DIRECTORY)
  get_filename_component(suffix ${library} LAST_EXT)
  file(GLOB companions ${directory}/libabsl_*${suffix})
  if(suffix STREQUAL ".a")
    file(GLOB icu ${directory}/libicuuc.a ${directory}/libicudata.a)
    if(NOT companions)
      file(GLOB companions ${directory}/libabsl_*.so)
    endif()
  else()
    # conda builds RE2 against a C++ library of its own, which may be newer than the compiler's.
    file(GLOB runtime ${directory}/libstdc++.so.6)
  endif()
  set(${output} ${companions} ${icu} ${runtime} PARENT_SCOPE)
endfunction()

# Copies what `program` loads from `directory`, which the loader does not search. A run path to
# there would break when a conda environment changes or the build directory is removed.
function(gpuseat_keep_shared_libraries program directory)
  execute_process(COMMAND ${CMAKE_COMMAND} -E env LD_LIBRARY_PATH=${directory} ldd ${program}
    OUTPUT_VARIABLE listing)
  string(REGEX MATCHALL "=> [^\n]+ \\(" loaded "${listing}")
  foreach(path IN LISTS loaded)
    string(REGEX REPLACE "^=> (.*) \\($" "\\1" path "${path}")
    get_filename_component(name ${path} NAME)
    if(EXISTS ${directory}/${name})
      configure_file(${directory}/${name} ${gpuseat_kept_libraries}/${name} COPYONLY)
    endif()
  endforeach()
endfunction()
set(gpuseat_kept_libraries ${CMAKE_BINARY_DIR}/lib/gpuseat/libraries)

# Makes dep_${name} if it can. Further arguments go to find_path and find_library.
function(gpuseat_linked_library name header)
  set(file ${gpuseat_${name}_file})
  find_path(GPUSEAT_${name}_INCLUDE ${header} ${ARGN})
  find_library(GPUSEAT_${name}_LIBRARY NAMES lib${file}.a ${file} NAMES_PER_DIR
    HINTS ${GPUSEAT_${name}_INCLUDE}/../lib ${ARGN})
  set(library ${GPUSEAT_${name}_LIBRARY})
  set(probe ${CMAKE_BINARY_DIR}/CMakeFiles/uses_${name})
  set(links FALSE)
  if(EXISTS "${GPUSEAT_${name}_INCLUDE}/${header}" AND EXISTS "${library}")
    if(name STREQUAL "re2")
      gpuseat_re2_companions(${library} companions)
    endif()
    get_filename_component(directory ${library} DIRECTORY)
    set(flags -Wl,--as-needed,--start-group ${library} ${companions} -Wl,--end-group -pthread)
    file(WRITE ${probe}.cpp "#include <${header}>\nint main() { ${gpuseat_${name}_use} }\n")
    set(CMAKE_CXX_STANDARD 20)
    try_compile(GPUSEAT_${name}_LINKS ${probe}.dir ${probe}.cpp COPY_FILE ${probe}
      CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${GPUSEAT_${name}_INCLUDE}" LINK_LIBRARIES ${flags})
    set(links ${GPUSEAT_${name}_LINKS})
  endif()
  if(NOT links)
    unset(GPUSEAT_${name}_INCLUDE CACHE)
    unset(GPUSEAT_${name}_LIBRARY CACHE)
    return()
  endif()
  add_library(dep_${name} INTERFACE)
  target_include_directories(dep_${name} SYSTEM INTERFACE ${GPUSEAT_${name}_INCLUDE})
  target_link_libraries(dep_${name} INTERFACE ${flags})
  get_filename_component(directory ${directory} REALPATH)
  if(NOT directory MATCHES "^(/usr)?/lib")
    gpuseat_keep_shared_libraries(${probe} ${directory})
  endif()
endfunction()

# For a program that links dep_re2 or dep_zlib, and is installed `steps` away from lib/gpuseat.
function(gpuseat_use_kept_libraries program steps)
  if(EXISTS ${gpuseat_kept_libraries})
    # The old kind of run path also serves the libraries' own needs, and beats LD_LIBRARY_PATH.
    target_link_options(${program} PRIVATE -Wl,--disable-new-dtags)
    set_target_properties(${program} PROPERTIES INSTALL_RPATH "$ORIGIN/${steps}/libraries")
  endif()
endfunction()
