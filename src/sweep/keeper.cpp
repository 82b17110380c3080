#include "sweep/keeper.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "cli/command.hpp"
#include "cli/diagnose.hpp"
#include "cli/output.hpp"
#include "core/child.hpp"
#include "core/process_tree.hpp"
#include "core/text.hpp"
#include "ledger/layout.hpp"
#include "ledger/seat_processes.hpp"
#include "ranks/rendezvous.hpp"
#include "sweep/signals.hpp"

namespace gpuseat::sweep {
namespace {

using namespace std::chrono_literals;

// The seat comes in the usher's name, and `status` should show the job.
void take_over(const File& seat) {
  const int32_t pid = getpid();
  const off_t own = layout::k_first_holder_byte + pid * layout::k_bytes_per_pid;
  if (seat && layout::lock_as_holder(seat.get(), pid) &&
      pwrite(seat.get(), &pid, sizeof pid, offsetof(layout::Header, pid)) > 0) {
    layout::try_lock(seat.get(), F_UNLCK, 0, own);
    layout::try_lock(seat.get(), F_UNLCK, own + layout::k_bytes_per_pid, 0);
  }
}

// A port follows from the pid that chose it, and the usher's is the same for every job.
void choose_own_port(Environment& environment) {
  const bool was_offered_one =
      std::ranges::any_of(environment.variables(),
                          [](const auto& variable) { return variable.first == "MASTER_PORT"; });
  if (const unsigned port = was_offered_one ? find_free_port() : 0) {
    offer_port(environment, port);
  }
}

[[noreturn]] void be_job(Charge& charge) {
  setpgid(0, 0);  // a script's `kill 0` must not reach the keeper
  dup2(charge.log.get(), STDOUT_FILENO);
  dup2(charge.log.get(), STDERR_FILENO);
  take_over(charge.grant.seat);
  leave_open_across_exec(charge.grant.seat.get());
  leave_open_across_exec(charge.grant.guard.get());
  leave_open_across_exec(charge.running_mark.get());
  choose_own_port(charge.grant.environment);
  charge.grant.environment.apply();
  sigprocmask(SIG_SETMASK, &charge.signal_mask, nullptr);
  execl("/bin/sh", "sh", "-c", "--", charge.command.c_str(), nullptr);
  cli::say(fmt::format("cannot run /bin/sh with this line: {}", std::strerror(errno)));
  _exit(cli::k_exit_cannot_execute);
}

// Also reaps the orphans that the job has left to the keeper.
std::optional<int> reap(pid_t job) {
  int status = 0;
  for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
    if (child == job) {
      return shell_status(status);
    }
  }
  return std::nullopt;
}

// The job's status; nothing if the keeper is told to end it first.
std::optional<int> wait_for(pid_t job, pid_t sweep, const Logs& logs) {
  sigset_t awaited;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGCHLD);
  sigaddset(&awaited, SIGTERM);
  for (const timespec interval{.tv_sec = 1};;) {
    // A later sweep does not know the keeper's pid, and may be on another machine.
    const bool told_to_end = sigtimedwait(&awaited, nullptr, &interval) == SIGTERM ||
                             (getppid() != sweep && logs.is_asked_to_end());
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

// On the card where it was highest, and whether the cap refused anything.
std::pair<std::optional<Bytes>, bool> read_peak(const File& seat_file, std::string_view gpus) {
  Seat seat;
  seat.shares.resize(split(gpus, ',').size());
  read_usage(seat_file, seat);
  if (seat.usage.empty()) {
    return {};
  }
  return {std::ranges::max(seat.usage, {}, &Usage::peak).peak, seat.refusals > 0};
}

void add_cause(Result& result, const Charge& charge) {
  if (lseek(charge.log.get(), 0, SEEK_END) == 0) {
    return;
  }
  if (const auto findings = cli::explain_log(charge.log_path); !findings.empty()) {
    result.cause = findings[0].cause;
    result.title = findings[0].title;
    // A framework that sized itself to the cap runs out without asking the driver.
    result.out_of_memory |= result.cause == "out-of-memory";
  }
}

void keep(Charge& charge, pid_t sweep, const Logs& logs, const Journal& journal) {
  // Not a lock, so the seat ends with the job; and it can be read after the file is removed.
  const File seat_file(open(charge.grant.seat_path.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
  const Moment started = now();
  const pid_t job = start_process();
  if (job == 0) {
    be_job(charge);
  }
  charge.grant.seat = File();
  const auto status = wait_for(job, sweep, logs);
  if (!status) {
    end_descendants(k_grace);
    return;
  }

  const Duration duration = now() - started;
  const auto [peak, was_refused] = read_peak(seat_file, charge.grant.gpus);
  Result result{.status = *status, .duration = duration, .peak = peak};
  if (result.status != 0) {
    logs.check_room();  // what failed on a full disk is not recorded, so that it runs again
    result.out_of_memory = was_refused;
    add_cause(result, charge);
  }
  journal.append(end_record(charge.job, result));
  // A shorter job costs less to repeat than to wait for the disk.
  if (duration >= 1s) {
    journal.flush();
  }
}

void detach() {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  setsid();
  adopt_orphans();
  prctl(PR_SET_NAME, "sweep-keeper");
  // Whoever reads the sweep's output must not have to wait for the keepers too.
  const File nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    dup2(nothing.get(), stream);
  }
}

}  // namespace

pid_t start_keeper(Charge charge, const Logs& logs, const Journal& journal) {
  const pid_t sweep = getpid();
  if (const pid_t keeper = start_process(); keeper != 0) {
    return keeper;
  }
  int error = 0;
  try {
    close(charge.usher_channel);
    detach();
    keep(charge, sweep, logs, journal);
  } catch (const LogsError& failure) {
    error = failure.error();
  } catch (...) {
    error = k_keeper_starved;
  }
  Logs::mark_ended(charge.running_mark);
  _exit(error);
}

}  // namespace gpuseat::sweep
