#pragma once

#include <csignal>
#include <functional>

#include "job/launch.hpp"

// A keeper is the process that starts a job, waits for it, and reports how it ended. It has a
// session of its own, and adopts the job's orphans, so that it can end the job's whole tree.
namespace gpuseat {

// How a job ended.
struct Outcome {
  bool was_ended = false;  // by the keeper, before it had succeeded; then it has no status
  int wait_status = 0;
  int exec_error = 0;  // errno, if its program could not be executed
  Duration duration{};
  bool has_survivors = false;  // processes that the keeper tried to end, and could not
};

enum class Lifetime {
  tied,      // nothing of the job outlives its command, or the process that started the keeper
  detached,  // the job goes on without that process, and what it leaves behind is left alone
};

// The job that a keeper is to start, and what it is to do about its end.
struct KeeperArguments {
  Launch launch;
  int log;               // gets the job's output; its input is empty
  sigset_t signal_mask;  // the job's
  const char* name;      // the keeper's, for ps
  Lifetime lifetime;
  Duration grace;             // between SIGTERM and SIGKILL
  File seat;                  // if open, it passes into the job's name, and ends with the job
  std::vector<int> to_close;  // descriptors that neither the keeper nor the job may hold
  // For a detached job whose starter has gone. It is asked once a second.
  std::function<bool()> is_asked_to_end;
  // Runs in the keeper, and gives its exit status.
  std::function<int(const Outcome&)> report;
};

// A keeper's exit status when it could get no process, or no memory.
constexpr int k_keeper_starved = 255;

// SIGTERM makes the keeper end the job. SIGCHLD must not be ignored.
pid_t start_keeper(KeeperArguments arguments);

}  // namespace gpuseat
