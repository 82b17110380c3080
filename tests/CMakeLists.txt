find_package(GTest REQUIRED)
add_executable(unit_tests
  unit/codec_test.cpp
  unit/mask_test.cpp
  unit/placement_property_test.cpp
  unit/placement_test.cpp
  unit/queue_test.cpp
  unit/table_test.cpp
  unit/text_test.cpp
  unit/units_test.cpp)
target_compile_options(unit_tests PRIVATE -O0)
target_link_libraries(unit_tests PRIVATE gpuseat_core GTest::gtest_main)
add_test(NAME unit_tests COMMAND unit_tests --gtest_brief=1)

# Jobs for the end-to-end tests to run.
foreach(name exec_chain occupy)
  add_executable(${name} programs/${name}.c)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
endforeach()
