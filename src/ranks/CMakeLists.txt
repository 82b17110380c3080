target_sources(gpuseat_core PRIVATE
  joint_claim.cpp
  launch_hints.cpp
  meeting.cpp
  prepare_ranks.cpp
  rendezvous.cpp)
