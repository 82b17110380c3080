#pragma once

// What gpuseat-container puts inside a container. The shim may include this file.
namespace gpuseat::container {

// Fixed, so that no space or colon of the host's paths reaches LD_PRELOAD.
constexpr char k_support[] = "/.gpuseat";
constexpr char k_ledger[] = "/.gpuseat-ledger";

}  // namespace gpuseat::container
