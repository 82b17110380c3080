#include <fmt/core.h>
#include <sys/statvfs.h>

#include "diagnose/machine/checks.hpp"

namespace gpuseat::diagnose {

void check_shared_memory(bool has_data_loaders, Examination& examination) {
  constexpr Bytes k_container_default = 64 * k_mib;
  struct statvfs space {};
  // A tmpfs without a limit reports no blocks.
  if (statvfs("/dev/shm", &space) != 0 || space.f_blocks == 0) {
    return;
  }
  const Bytes free = Bytes{space.f_bavail} * space.f_frsize;
  if (free > k_container_default) {
    return;
  }
  const std::string evidence = fmt::format("/dev/shm has {} free, of {}.", format_size(free),
                                           format_size(Bytes{space.f_blocks} * space.f_frsize));
  if (has_data_loaders || examination.cards.size() > 1) {
    examination.add_finding("shm-too-small", evidence);
  } else {
    examination.add_note("small-shm", evidence,
                         "That is too little for NCCL or data loader workers.");
  }
}

}  // namespace gpuseat::diagnose
