#include "prepare/tuning/core_share.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "util/text.hpp"

namespace gpuseat {
namespace {

constexpr double k_thousand = 1000;

// None unless every one of the GPUs has some.
Cpus near_any(const std::vector<Cpus>& near) {
  Cpus cpus;
  for (const Cpus& one : near) {
    if (one.empty()) {
      return {};
    }
    cpus = combined_cpus(cpus, one);
  }
  return cpus;
}

// With fewer ranks than GPUs, nothing tells which of them a rank uses.
Cpus near_rank(const CoreShare& share, unsigned index, unsigned count) {
  return share.near.empty() || count < share.near.size() ? near_any(share.near)
                                                         : share.near[index % share.near.size()];
}

Binding within(const Cpus& cpus, unsigned threads, const Cores& cores) {
  return {.threads = std::clamp(cores.count(cpus), 1U, threads), .cpus = cpus};
}

}  // namespace

std::string format_core_share(const CoreShare& share) {
  std::string text =
      fmt::format("{}:{}:{}", share.threads,
                  static_cast<uint64_t>(share.cores_per_gpu * k_thousand), share.rank);
  for (const Cpus& cpus : share.near) {
    text += ":" + format_cpus(cpus);
  }
  return text;
}

std::optional<CoreShare> parse_core_share(std::string_view text) {
  const auto fields = split(text, ':');
  if (fields.size() < 3) {
    return std::nullopt;
  }
  const auto threads = parse_integer<unsigned>(fields[0]);
  const auto thousandths = parse_integer<unsigned>(fields[1]);
  if (!threads || *threads == 0 || !thousandths) {
    return std::nullopt;
  }
  CoreShare share{.threads = *threads,
                  .cores_per_gpu = *thousandths / k_thousand,
                  .rank = std::string(fields[2])};
  for (const std::string_view cpus : std::span(fields).subspan(3)) {
    share.near.push_back(parse_cpus(cpus));
  }
  return share;
}

std::vector<Cpus> uncrowded_cpus(const std::vector<CardUse>& own,
                                 const std::vector<CardUse>& others, double cores_per_gpu,
                                 const Cpus& usable, const Cores& cores) {
  std::vector<Cpus> chosen;
  for (const CardUse& card : own) {
    unsigned needed = 0;
    for (const auto* uses : {&own, &others}) {
      for (const CardUse& use : *uses) {
        needed += use.near == card.near ? threads_for(cores_per_gpu * use.fraction) : 0;
      }
    }
    const Cpus near = common_cpus(card.near, usable);
    chosen.push_back(needed <= cores.count(near) ? near : Cpus{});
  }
  return chosen;
}

Binding bind_job(const CoreShare& share, const Cpus& allowed, const Cores& cores) {
  const Cpus near = common_cpus(near_any(share.near), allowed);
  return within(cores.count(near) >= share.threads ? near : allowed, share.threads, cores);
}

Binding bind_rank(const CoreShare& share, unsigned index, unsigned count, const Cpus& allowed,
                  const Cpus& launchers, const Cores& cores) {
  const unsigned threads = std::max(share.threads / count, 1U);
  if (!std::ranges::includes(allowed, launchers)) {
    const Cpus near = common_cpus(near_rank(share, index, count), allowed);
    return within(cores.count(near) >= threads ? near : allowed, threads, cores);
  }

  // Every rank works out the same groups: the ranks whose GPUs are near the same CPUs.
  std::map<Cpus, std::vector<unsigned>> groups;
  for (unsigned rank = 0; rank < count; ++rank) {
    groups[common_cpus(near_rank(share, rank, count), allowed)].push_back(rank);
  }
  const bool all_fit = std::ranges::all_of(groups, [&](const auto& group) {
    return cores.count(group.first) >= group.second.size() * threads;
  });
  if (!all_fit) {
    // With more ranks than cores, the kernel balances them better than a fixed division.
    const bool has_enough = cores.count(allowed) >= count;
    return within(has_enough ? cores.part(allowed, index, count) : allowed, threads, cores);
  }
  const Cpus near = common_cpus(near_rank(share, index, count), allowed);
  const std::vector<unsigned>& peers = groups[near];
  return within(cores.part(near, std::ranges::find(peers, index) - peers.begin(), peers.size()),
                threads, cores);
}

}  // namespace gpuseat
