target_sources(gpuseat_core PRIVATE
  allocators.cpp
  curve.cpp
  interrupts.cpp
  json.cpp
  logs.cpp
  options.cpp
  process.cpp
  report.cpp
  room.cpp
  runner.cpp
  safeguard.cpp
  search.cpp
  sizes.cpp
  watch.cpp)
