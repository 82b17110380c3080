#pragma once

// The variables by which launchers tell a rank its place. The shim includes this file, so it needs
// only libc.
namespace gpuseat {

struct Launcher {
  const char* name;
  const char* sign;  // if not null, the rest counts only while this is set
  const char* index;
  const char* count;
  const char* world_size;
  // Together these name the job. If the first is missing, the launcher's process does.
  const char* job[2];
};

// Innermost first: torchrun runs under MPI or srun, and MPI's daemons under srun. The last row is
// for torchrun's imitators, which include scripts that copy another launcher's numbers.
constexpr Launcher k_launchers[] = {
    {"torchrun",
     "TORCHELASTIC_RUN_ID",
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
     "SLURM_STEP_ID",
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
