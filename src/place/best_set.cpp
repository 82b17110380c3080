#include "place/best_set.hpp"

#include <algorithm>

namespace gpuseat {
namespace {

// Branch and bound over the sets, in the order of the choices.
class Search {
public:
  Search(std::span<const Choice> choices, size_t count, size_t most_new, const Machine* links)
      : m_choices(choices), m_count(count), m_most_new(most_new), m_links(links) {}

  std::vector<DeviceId> run() {
    for (size_t first = 0; first < m_choices.size(); ++first) {
      // Per first choice, so that a hopeless start cannot use up the time of the others.
      m_steps_left = k_steps;
      take(first, {}, 0);
    }
    return m_best;
  }

private:
  // Enough to try every set of 16 devices; larger machines get the best of those tried.
  static constexpr size_t k_steps = 1 << 15;

  struct Cost {
    int slowest = 0;
    int sum = 0;
    bool operator<(const Cost& other) const {
      return std::pair(slowest, sum) < std::pair(other.slowest, other.sum);
    }
  };

  void take(size_t position, Cost cost, size_t new_devices) {
    const Choice& choice = m_choices[position];
    new_devices += choice.is_new ? 1 : 0;
    for (size_t i = 0; m_links != nullptr && i < m_set.size(); ++i) {
      const auto link = static_cast<int>(m_links->link(m_set[i], choice.id));
      cost = {std::max(cost.slowest, link), cost.sum + link};
    }
    if (new_devices > m_most_new || (!m_best.empty() && !(cost < m_best_cost))) {
      return;
    }
    m_set.push_back(choice.id);
    if (m_set.size() == m_count) {
      m_best = m_set;
      m_best_cost = cost;
    } else {
      const size_t missing = m_count - m_set.size();
      for (size_t next = position + 1; next + missing <= m_choices.size() && m_steps_left > 0;
           ++next) {
        if (m_choices[next].model == choice.model) {
          --m_steps_left;
          take(next, cost, new_devices);
        }
      }
    }
    m_set.pop_back();
  }

  std::span<const Choice> m_choices;
  size_t m_count;
  size_t m_most_new;
  const Machine* m_links;
  size_t m_steps_left = 0;
  std::vector<DeviceId> m_set;
  std::vector<DeviceId> m_best;
  Cost m_best_cost;
};

}  // namespace

std::vector<DeviceId> best_set(std::span<const Choice> choices, size_t count, size_t most_new,
                               const Machine* links) {
  const bool has_a_choice = links != nullptr && !links->links.empty() && choices.size() > count;
  return Search(choices, count, most_new, has_a_choice ? links : nullptr).run();
}

}  // namespace gpuseat
