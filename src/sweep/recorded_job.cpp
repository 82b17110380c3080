#include "sweep/recorded_job.hpp"

#include <fcntl.h>

#include "job/keeper.hpp"

namespace gpuseat::sweep {
namespace {

void record_result(JobId job, const JobResult& result, const Logs& logs, const Journal& journal) {
  if (result.status != 0) {
    logs.check_room();  // what failed on a full disk is not recorded, so that it runs again
  }
  journal.append(end_record(job, result));
  // A shorter job costs less to repeat than to wait for the disk.
  if (result.duration >= std::chrono::seconds(1)) {
    journal.flush();
  }
}

}  // namespace

pid_t start_recorded_job(RecordedJob recorded, const Logs& logs, const Journal& journal,
                         const Signals& signals) {
  const Job& job = recorded.job;
  BrokeredSeat& seat = recorded.seat;
  const File log = logs.start_log(log_name(job));
  // This holds no lock, so the seat ends with the job; and it can be read after it is removed.
  const File seat_file(open(seat.path.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));

  const auto report = [&](const Outcome& outcome) {
    int error = 0;
    try {
      if (!outcome.was_ended) {
        record_result(job.id, result_of(outcome, seat_file, logs.path_of(log_name(job))), logs,
                      journal);
      }
    } catch (const LogsError& failure) {
      error = failure.error();
    }
    Logs::mark_ended(recorded.running_mark);
    return error;
  };
  return start_keeper(
      {.launch = {.command = {"sh", "-c", "--", job.command},
                  .environment = std::move(seat.environment),
                  .descriptors = {seat.guard.get(), recorded.running_mark.get()},
                  .path = "/bin/sh"},
       .log = log.get(),
       .signal_mask = signals.original_mask(),
       .name = "sweep-keeper",
       .lifetime = Lifetime::detached,
       .grace = k_grace,
       .seat = std::move(seat.file),
       .to_close = {recorded.broker_channel},
       // A later sweep does not know the keeper's pid, and may be on another machine.
       .is_asked_to_end = [&logs] { return logs.is_asked_to_end(); },
       .report = report});
}

}  // namespace gpuseat::sweep
