find_package(GTest REQUIRED)
file(GLOB unit_sources CONFIGURE_DEPENDS unit/*_test.cpp)
add_executable(unit_tests ${unit_sources})
target_compile_options(unit_tests PRIVATE -O0)
target_link_libraries(unit_tests PRIVATE gpuseat_cli gpuseat_diagnose GTest::gtest_main)
add_test(NAME unit_tests COMMAND unit_tests --gtest_brief=1)

# Jobs for the end-to-end tests to run.
foreach(name exec_chain occupy)
  add_executable(${name} programs/${name}.c)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
endforeach()

add_executable(use_library programs/use_library.cpp)
target_link_libraries(use_library PRIVATE gpuseat_library ${CMAKE_DL_LIBS})
target_link_options(use_library PRIVATE $<TARGET_PROPERTY:gpuseat_settings,INTERFACE_LINK_OPTIONS>)
set_target_properties(use_library PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)

# Known here only so that clang-tidy has its flags; a test builds it outside the tree.
add_executable(seated EXCLUDE_FROM_ALL ../examples/cpp/seated.cpp)
target_link_libraries(seated PRIVATE gpuseat_library)
