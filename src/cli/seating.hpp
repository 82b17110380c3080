#pragma once

#include "cli/driver_watchdog.hpp"
#include "seat/job_seat.hpp"

namespace gpuseat::cli {

// A seat for a command of the program. It prints notices, leaves the line on a signal, and asks
// doctor why there is no GPU.
class Seating : public JobSeat {
public:
  // Throws CannotExecute instead of waiting for a program that does not exist.
  Seating(const Request& request, Mode mode, const Occupant& occupant = {});

private:
  Seating(const Request& request, Mode mode, const Occupant& occupant,
          const DriverWatchdog& while_claiming);
};

}  // namespace gpuseat::cli
