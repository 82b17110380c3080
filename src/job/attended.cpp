#include "job/attended.hpp"

#include <cerrno>

#include "job/diagnosis.hpp"
#include "job/driver_watchdog.hpp"
#include "util/error.hpp"
#include "util/programs.hpp"

namespace gpuseat {

PreparedJob prepare_attended(Preparation preparation, const Request& request,
                             const Occupant& occupant, const NoticeSink& notice) {
  const auto joined_line = [command = occupant.command](const std::string& ticket_path) {
    withdraw_on_signals(ticket_path);
    // So that a typo shows at once, and not after hours in line.
    if (command != nullptr && !find_program(command[0])) {
      throw exec_error(command[0], ENOENT);
    }
  };
  const DriverWatchdog watchdog(request, DriverWatchdog::Task::claim, notice);
  try {
    return prepare_job(preparation, request, occupant, {notice, joined_line});
  } catch (const Error& error) {
    Error::Fields fields = error.fields();
    if (fields.kind == Error::Kind::no_gpu) {
      fields.diagnosis = ask_doctor();
    }
    throw Error(std::move(fields));
  }
}

}  // namespace gpuseat
