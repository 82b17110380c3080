#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>

// The variables by which launchers tell a rank its place. The shim includes this file, so it needs
// only libc.
namespace gpuseat {

inline bool in_torchrun() {
  return std::getenv("TORCHELASTIC_RUN_ID") != nullptr;
}

// Whether Slurm started this very process.
inline bool is_slurm_task() {
  const char* task = std::getenv("SLURM_TASK_PID");
  return task != nullptr && std::strtol(task, nullptr, 10) == getpid();
}

// A batch script has no step, and salloc's shell has one of Slurm's reserved step numbers.
inline bool in_slurm_step() {
  constexpr uint64_t k_first_reserved_step = 0xfffffff0;
  const char* step = std::getenv("SLURM_STEP_ID");
  if (step == nullptr || std::strtoull(step, nullptr, 10) >= k_first_reserved_step) {
    return false;
  }
  // A command typed into the shell of srun --pty is alone, however many tasks were asked for. A
  // step that it starts inherits the variable, but not the terminal.
  if (std::getenv("SLURM_PTY_PORT") == nullptr || is_slurm_task()) {
    return true;
  }
  const int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC);
  return terminal < 0 || close(terminal) != 0;
}

// The variables that one launcher sets in its ranks.
struct Launcher {
  const char* name;
  bool (*condition)();  // if not null, the rest counts only while this holds
  const char* index;
  const char* count;
  const char* world_size;
  // Together these name the job. If the first is missing, the launcher's process does.
  const char* job[2];

  bool applies() const { return condition == nullptr || condition(); }
};

// Innermost first: torchrun runs under MPI or srun, and MPI's daemons under srun. The last row is
// for torchrun's imitators, which include scripts that copy another launcher's numbers.
constexpr Launcher k_launchers[] = {
    {"torchrun",
     in_torchrun,
     "LOCAL_RANK",
     "LOCAL_WORLD_SIZE",
     "WORLD_SIZE",
     {nullptr, "TORCHELASTIC_RUN_ID"}},
    {"Open MPI",
     nullptr,
     "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE",
     "OMPI_COMM_WORLD_SIZE",
     // In release 4 the namespace is a 16-bit hash.
     {"PMIX_NAMESPACE", "OMPI_MCA_orte_local_daemon_uri"}},
    {"MPICH", nullptr, "MPI_LOCALRANKID", "MPI_LOCALNRANKS", "PMI_SIZE", {}},
    {"srun",
     in_slurm_step,
     "SLURM_LOCALID",
     "SLURM_STEP_TASKS_PER_NODE",
     "SLURM_STEP_NUM_TASKS",
     {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
    {"a launcher",
     nullptr,
     "LOCAL_RANK",
     "LOCAL_WORLD_SIZE",
     "WORLD_SIZE",
     {"MASTER_PORT", "MASTER_ADDR"}},
};

}  // namespace gpuseat
