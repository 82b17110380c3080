#pragma once

#include <functional>

#include "diagnose/tables.hpp"

// Chooses what to install.
namespace gpuseat::diagnose {

// What a suggestion must work with. An empty field is unknown, and rules nothing out.
struct Setup {
  std::string framework;
  std::vector<Version> cards;  // their compute capabilities
  Version python;
  Version driver_cuda;
  std::string pip = "pip";
};

std::string_view framework_name(std::string_view framework);

bool cuda_dropped_card(const Setup& setup, const Version& cuda);

// The newest build that passes `wanted` and suits the cards and the driver. One that this Python
// runs is preferred, then one that pip installs by default. Null if there is none.
const Build* choose_build(const Setup& setup, const std::function<bool(const Build&)>& wanted);

// The newest build that suits everything, wherever it is published.
const Build* newest_build(const Setup& setup);

// Whether an install also brings NVIDIA's libraries, or keeps those that are there.
enum class Libraries { bring, keep };

// The end of a fix that began "Install ...", with its command.
std::string describe_install(const Setup& setup, const Build& build, Libraries libraries);

// A quoted requirement for the cuDNN wheel. Empty if none of those versions has the cards.
std::string cudnn_requirement(const Setup& setup, const Version& needed, int cuda_major);

}  // namespace gpuseat::diagnose
