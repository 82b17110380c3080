#pragma once

#include "job/prepared_job.hpp"

namespace gpuseat {

// prepare_job for a process of gpuseat's own, which may do what a library must not. It ends the
// process if the driver hangs, leaves the line on a signal, refuses to wait for a program that does
// not exist, and asks doctor why there is no GPU.
PreparedJob prepare_attended(Preparation preparation, const Request& request,
                             const Occupant& occupant, const NoticeSink& notice);

}  // namespace gpuseat
