# The public C++ library: the program's own objects, behind a few exported names.
add_library(gpuseat_library SHARED library_seat.cpp seat.cpp)
target_link_libraries(gpuseat_library PRIVATE gpuseat_job)
target_compile_features(gpuseat_library INTERFACE cxx_std_17)
target_include_directories(gpuseat_library PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
# Never unloaded, as a claim that has waited leaves threads asleep in it.
target_link_options(gpuseat_library PRIVATE
  -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map -Wl,--gc-sections -Wl,-z,nodelete)
set_target_properties(gpuseat_library PROPERTIES
  OUTPUT_NAME gpuseat
  EXPORT_NAME gpuseat
  SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(gpuseatConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS gpuseat_library EXPORT gpuseat LIBRARY DESTINATION lib)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/gpuseat DESTINATION include)
install(EXPORT gpuseat NAMESPACE gpuseat:: FILE gpuseatConfig.cmake DESTINATION lib/cmake/gpuseat)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/gpuseatConfigVersion.cmake DESTINATION lib/cmake/gpuseat)
