target_sources(gpuseat_core PRIVATE
  channel.cpp
  director.cpp
  growth.cpp
  job_file.cpp
  journal.cpp
  keeper.cpp
  lines.cpp
  logs.cpp
  progress.cpp
  records.cpp
  report_json.cpp
  report_text.cpp
  roster.cpp
  signals.cpp
  unforked.cpp
  usher.cpp
  usher_process.cpp)
