#pragma once

#include <csignal>

#include "sweep/journal.hpp"
#include "sweep/usher.hpp"

// A keeper is a job's parent. It records the result itself, in a session of its own, so that
// neither the job nor its result depends on the sweep or its terminal.
namespace gpuseat::sweep {

// How long a job that is told to end gets before it is killed.
constexpr Duration k_grace = std::chrono::seconds(5);

// A keeper's exit status when it could get no process, or no memory.
constexpr int k_keeper_starved = 255;

struct Charge {
  JobId job;
  std::string command;
  Grant grant;
  File log;
  std::string log_path;
  File running_mark;
  sigset_t signal_mask;
  int usher_channel;  // to be closed: a seat that is left unread in it lives as long as it is open
};

// SIGTERM makes it end the job and record nothing. It exits with 0, k_keeper_starved, or the
// errno value that kept it from writing to the logs directory.
pid_t start_keeper(Charge charge, const Logs& logs, const Journal& journal);

}  // namespace gpuseat::sweep
