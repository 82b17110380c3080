#pragma once

#include <string>
#include <vector>

#include "util/units.hpp"

namespace gpuseat::batch {

// What a trial needed on each card: the peak of its tensors, by the start-up hook's reports in
// `scratch`, and all of `limits` that tensors could never have. `peaks` are the shim's.
// Empty if there is no such report, or if one does not square with the peaks.
std::vector<Bytes> read_needs(const std::string& scratch, const std::vector<Bytes>& peaks,
                              const std::vector<Bytes>& limits);

}  // namespace gpuseat::batch
