#include "gpu/nvml.hpp"

#include "util/error.hpp"

namespace gpuseat::nvml {
namespace {

void* load() {
  void* library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) {
    throw no_gpu_error("no NVIDIA driver found ({})", dlerror())
        .with_remedy("install it, or start this container with GPU access");
  }
  return library;
}

Problem describe_start_failure(Status status) {
  switch (status) {
    case k_driver_not_loaded:
      return {"the NVIDIA driver's kernel module is not loaded", "reboot, or reinstall the driver"};
    case k_version_mismatch:
      return {"NVIDIA driver/library version mismatch, as after an upgrade",
              "reboot to load the new kernel module"};
    case k_no_permission:
      return {"no permission to use the NVIDIA driver", "ask for access to /dev/nvidia*"};
    case k_operating_system:
      return {"the system blocks access to the NVIDIA driver", "give this job or container a GPU"};
    default:
      return {fmt::format("the NVIDIA driver does not start (NVML error {})", status),
              "see what nvidia-smi says"};
  }
}

}  // namespace

Library::Library() : m_library(load()) {
  if (const Status status = init(); status != k_success) {
    throw Error(Error::Kind::no_gpu, describe_start_failure(status));
  }
}

Library::~Library() {
  shutdown();
}

bool is_device_fault(Status status) {
  return status == k_gpu_is_lost || status == k_reset_required;
}

std::string describe_device_fault(Status status) {
  switch (status) {
    case k_gpu_is_lost:
      return "it is lost (fallen off the bus), and needs a reboot";
    case k_reset_required:
      return "it needs a reset";
    case k_no_permission:
    case k_operating_system:
      return "you have no permission to use it";
    default:
      return fmt::format("it does not answer (NVML error {})", status);
  }
}

}  // namespace gpuseat::nvml
