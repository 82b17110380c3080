file(GLOB_RECURSE hooks CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.py)
foreach(hook ${hooks})
  configure_file(${hook} ${PROJECT_BINARY_DIR}/${shim_directory}/python/${hook} COPYONLY)
  get_filename_component(directory ${hook} DIRECTORY)
  install(FILES ${hook} DESTINATION ${shim_directory}/python/${directory})
endforeach()

# The hook and claim() make the same calls, and neither can count on the other being installed.
set(calls ${PROJECT_SOURCE_DIR}/python/gpuseat/_framework_calls.py)
configure_file(${calls} ${PROJECT_BINARY_DIR}/${shim_directory}/python/_gpuseat_calls.py COPYONLY)
install(FILES ${calls} DESTINATION ${shim_directory}/python RENAME _gpuseat_calls.py)
