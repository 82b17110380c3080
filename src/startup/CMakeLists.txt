set(destination ${shim_directory}/python)
configure_file(sitecustomize.py ${PROJECT_BINARY_DIR}/${destination}/sitecustomize.py COPYONLY)
install(FILES sitecustomize.py DESTINATION ${destination})

# The hook and claim() make the same calls, and neither can count on the other being installed.
file(GLOB modules CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/gpuseat/_hook/*.py)
foreach(module ${modules})
  get_filename_component(name ${module} NAME)
  configure_file(${module} ${PROJECT_BINARY_DIR}/${destination}/_gpuseat_hook/${name} COPYONLY)
endforeach()
install(FILES ${modules} DESTINATION ${destination}/_gpuseat_hook)
