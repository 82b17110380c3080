#pragma once

// The answers of cuInit that doctor tells apart, as cuda.h numbers them.
namespace gpuseat::diagnose::cuda {

constexpr int k_success = 0;
constexpr int k_stub_library = 34;
constexpr int k_device_unavailable = 46;
constexpr int k_no_device = 100;
constexpr int k_ecc_uncorrectable = 214;
constexpr int k_system_not_ready = 802;
constexpr int k_system_driver_mismatch = 803;
constexpr int k_compat_not_supported = 804;

}  // namespace gpuseat::diagnose::cuda
