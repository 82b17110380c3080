#include "job/keeper.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <tuple>

#include "ledger/seat_processes.hpp"
#include "prepare/rendezvous.hpp"
#include "util/child.hpp"
#include "util/output.hpp"
#include "util/process_tree.hpp"

namespace gpuseat {
namespace {

void detach(const KeeperArguments& arguments) {
  setsid();
  adopt_orphans();
  prctl(PR_SET_NAME, arguments.name);
  if (arguments.lifetime == Lifetime::tied) {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
  }
  std::ranges::for_each(arguments.to_close, close);
  // Whoever reads the starter's output must not have to wait for the keeper too.
  const File nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    dup2(nothing.get(), stream);
  }
}

[[noreturn]] void be_job(KeeperArguments& arguments, const File& exec_errors) {
  Launch& launch = arguments.launch;
  setpgid(0, 0);  // a script's `kill 0` must not reach the keeper
  if (arguments.lifetime == Lifetime::tied) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
  }
  dup2(arguments.log, STDOUT_FILENO);
  dup2(arguments.log, STDERR_FILENO);
  if (arguments.seat) {
    take_over_seat(arguments.seat);
    launch.descriptors.insert(launch.descriptors.begin(), arguments.seat.get());
    offer_port_anew(launch.environment);
  }
  sigprocmask(SIG_SETMASK, &arguments.signal_mask, nullptr);

  const int error = become_job(launch);
  std::ignore = write(exec_errors.get(), &error, sizeof error);
  const Error failure = exec_error(launch.path.empty() ? launch.command[0] : launch.path, error);
  say(failure.what());
  _exit(failure.exit_status());
}

// The job's wait status, if it has exited. Also reaps the orphans that it has left to the keeper.
std::optional<int> reap(pid_t job) {
  int status = 0;
  for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
    if (child == job) {
      return status;
    }
  }
  return std::nullopt;
}

// The job's wait status; nothing if the keeper is told to end it first.
std::optional<int> wait_for_job(pid_t job, pid_t starter, const KeeperArguments& arguments) {
  sigset_t awaited;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGCHLD);
  sigaddset(&awaited, SIGTERM);
  for (const timespec interval{.tv_sec = 1};;) {
    bool told_to_end = sigtimedwait(&awaited, nullptr, &interval) == SIGTERM;
    if (getppid() != starter) {
      told_to_end |= arguments.lifetime == Lifetime::tied || arguments.is_asked_to_end();
    }
    const auto status = reap(job);
    // A shutdown, or Slurm's time limit, sends SIGTERM to the job too. That is no failure.
    if (told_to_end && status != 0) {
      return std::nullopt;
    }
    if (status) {
      return status;
    }
  }
}

Outcome keep(KeeperArguments& arguments, pid_t starter) {
  const Moment started = now();
  Pipe exec_errors = open_pipe();
  fcntl(exec_errors.reader.get(), F_SETFL, O_NONBLOCK);
  const pid_t job = start_process();
  if (job == 0) {
    be_job(arguments, exec_errors.writer);
  }
  exec_errors.writer = File();
  arguments.seat = File();

  const auto status = wait_for_job(job, starter, arguments);
  Outcome outcome{
      .was_ended = !status, .wait_status = status.value_or(0), .duration = now() - started};
  std::ignore = read(exec_errors.reader.get(), &outcome.exec_error, sizeof outcome.exec_error);
  if (outcome.was_ended || arguments.lifetime == Lifetime::tied) {
    outcome.has_survivors = !end_descendants(arguments.grace);
  }
  return outcome;
}

}  // namespace

pid_t start_keeper(KeeperArguments arguments) {
  log_launch(arguments.launch);
  const pid_t starter = getpid();
  const AllSignalsBlocked blocked;  // the keeper takes only those that it waits for
  if (const pid_t keeper = start_process(); keeper != 0) {
    return keeper;
  }
  try {
    detach(arguments);
    _exit(arguments.report(keep(arguments, starter)));
  } catch (...) {
    _exit(k_keeper_starved);
  }
}

}  // namespace gpuseat
