#include "cli/status_text.hpp"

#include <fmt/core.h>

#include "claim/wait_report.hpp"
#include "util/text.hpp"

namespace gpuseat::cli {
namespace {

constexpr size_t k_bar_width = 20;
constexpr size_t k_user_width = 10;
constexpr size_t k_waiters_shown = 12;
constexpr std::string_view k_indent = "     ";

enum class Ink { plain = 0, bold = 1, dim = 2, red = 31, green = 32, yellow = 33, cyan = 36 };

// Lines of coloured text, each cut to the page's width. All text is made printable here.
class Page {
public:
  explicit Page(const TextStyle& style) : m_style(style) {}

  Page& add(std::string_view text, Ink ink = Ink::plain) {
    const std::string fitted = shorten(printable(text), m_style.width - m_column);
    m_column += display_width(fitted);
    const bool inked = m_style.colour && ink != Ink::plain && !fitted.empty();
    m_text += inked ? fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(ink), fitted) : fitted;
    return *this;
  }

  // Exactly `width` columns, and a space.
  Page& cell(std::string_view text, size_t width, Ink ink = Ink::plain) {
    const std::string fitted = shorten(printable(text), width);
    const size_t padding = width + 1 - display_width(fitted);
    return add(fitted, ink).add(std::string(std::min(padding, m_style.width - m_column), ' '));
  }

  void end_line() {
    m_text.erase(m_text.find_last_not_of(' ') + 1);
    m_text += '\n';
    m_column = 0;
  }

  const TextStyle& style() const { return m_style; }
  const std::string& text() const { return m_text; }

private:
  TextStyle m_style;
  std::string m_text;
  size_t m_column = 0;
};

struct BarSymbols {
  std::string_view used, reserved, free;
};

BarSymbols bar_symbols(const TextStyle& style) {
  return style.blocks ? BarSymbols{"█", "▒", "·"} : BarSymbols{"#", "=", "."};
}

std::string repeat(std::string_view symbol, size_t times) {
  std::string text;
  while (times-- > 0) {
    text += symbol;
  }
  return text;
}

void add_bar(Page& page, const Overview::Gpu& gpu) {
  const Bytes capacity = std::max<Bytes>(gpu.device.capacity(), 1);
  const auto cells = [capacity](Bytes bytes) {
    return std::min<size_t>((bytes * k_bar_width + capacity / 2) / capacity, k_bar_width);
  };
  const size_t used = cells(gpu.device.used);
  const size_t taken = std::max(used, cells(gpu.reserved + gpu.outside));
  const BarSymbols symbols = bar_symbols(page.style());
  page.add("[")
      .add(repeat(symbols.used, used), Ink::cyan)
      .add(repeat(symbols.reserved, taken - used), Ink::cyan)
      .add(repeat(symbols.free, k_bar_width - taken), Ink::dim)
      .add("] ");
}

std::pair<std::string_view, Ink> state_of(const Overview::Gpu& gpu) {
  if (gpu.excluded) {
    return {"excluded", Ink::dim};
  }
  if (gpu.free) {
    return {"free", Ink::green};
  }
  if (gpu.seats.empty()) {
    return {gpu.held_for != 0 ? "held" : "busy", Ink::yellow};
  }
  return {gpu.seats[0].memory != 0 ? "shared" : "taken", Ink::plain};
}

void add_heading(Page& page, const Overview::Gpu& gpu) {
  constexpr size_t k_name_width = 22;
  const Device& device = gpu.device;
  std::string_view name = device.name;
  for (const std::string_view brand : {"NVIDIA ", "GeForce "}) {
    name.remove_prefix(name.starts_with(brand) ? brand.size() : 0);
  }
  if (const size_t profile = name.find("MIG ");
      device.mig_index && profile != std::string_view::npos) {
    name.remove_prefix(profile);
  }
  page.cell(device.label(), k_indent.size() - 1, Ink::bold);
  if (!device.usable() && !device.partitioned) {
    page.add(name.empty() ? "" : fmt::format("{} ", name), Ink::bold)
        .add("unusable: " + device.why_unusable(), Ink::red);
  } else if (device.partitioned) {
    page.cell(name, k_name_width, Ink::bold).add("in MIG mode", Ink::dim);
  } else {
    const auto gibibytes = [](Bytes bytes) { return static_cast<double>(bytes) / k_gib; };
    page.cell(name, k_name_width, Ink::bold);
    add_bar(page, gpu);
    const auto [state, ink] = state_of(gpu);
    page.add(fmt::format(
                 "{:>11} GiB {:>4} ",
                 fmt::format("{:.1f}/{:.1f}", gibibytes(device.used), gibibytes(device.total)),
                 device.utilisation ? fmt::format("{}%", *device.utilisation) : ""))
        .add(state, ink);
  }
  page.end_line();
}

void add_process_line(Page& page, const Overview::Process& process, std::string_view what,
                      std::string_view when, Ink ink) {
  page.cell(process.user.value_or("?"), k_user_width, ink)
      .cell(what, 19, ink)
      .add(fmt::format("{:>7} {:>7} ", when, process.pid), ink)
      .add(process.command.value_or(""), Ink::dim)
      .end_line();
}

void add_use(Page& page, const Overview::SeatRow& seat) {
  std::vector<std::string> facts;
  if (seat.used.value_or(0) > 0 || seat.peak) {
    facts.push_back("uses " + format_size(*seat.used));
  }
  if (seat.peak) {
    facts.push_back("peak " + format_size(*seat.peak));
  }
  if (seat.activity == Overview::Activity::untouched) {
    facts.emplace_back("never touched its GPU");
  } else if (seat.activity == Overview::Activity::idle) {
    facts.push_back("idle for " + format_duration(seat.idle));
  }
  if (seat.refusals > 0) {
    facts.emplace_back("has hit its cap");
  }
  if (seat.cap_unconfirmed) {
    facts.emplace_back("cap not confirmed");
  } else if (seat.memory != 0 && seat.cap != Cap::hard) {
    facts.emplace_back(seat.cap == Cap::framework ? "capped by its framework only"
                                                  : "cap not enforced");
  }
  if (!facts.empty()) {
    page.add(k_indent)
        .cell("", k_user_width)
        .add(join(facts, ", "), seat.wastes_its_gpu ? Ink::yellow : Ink::dim)
        .end_line();
  }
}

void add_seat(Page& page, const Overview::SeatRow& seat) {
  std::string what = seat.memory != 0 ? format_size(seat.memory) : "whole";
  if (seat.parent != 0) {
    what.insert(0, "nested, ");
  }
  add_process_line(page.add(k_indent), seat.owner, what, format_duration(seat.age), Ink::plain);
  add_use(page, seat);
  if (seat.has_escaped) {
    page.add(k_indent)
        .cell("", k_user_width)
        .add("has started work outside its seat", Ink::yellow)
        .end_line();
  }
  if (seat.pids != std::vector{seat.owner.pid}) {
    std::string pids;
    for (const pid_t pid : seat.pids) {
      pids += fmt::format(" {}", pid);
    }
    page.add(k_indent)
        .cell("", k_user_width)
        .add(pids.empty()
                 ? "kept alive by a process that inherited it"
                 : fmt::format("kept alive by {}:{}",
                               seat.pids.size() == 1 ? "pid" : counted(seat.pids.size(), "pid"),
                               pids),
             Ink::dim)
        .end_line();
  }
}

void add_gpu(Page& page, const Overview::Gpu& gpu) {
  add_heading(page, gpu);
  for (const Overview::SeatRow& seat : gpu.seats) {
    add_seat(page, seat);
  }
  bool lists_outside_use = false;
  for (const Overview::ProcessRow& row : gpu.processes) {
    if (row.seat == 0 && !gpu.device.partitioned) {
      lists_outside_use = true;
      const std::string what = fmt::format("{} {}", row.use.draws ? "graphics" : "outside",
                                           row.use.memory ? format_size(*row.use.memory) : "");
      add_process_line(page.add(k_indent), row.process, what, "",
                       row.use.draws ? Ink::dim : Ink::yellow);
    }
  }
  constexpr Bytes k_worth_a_line = 128 * k_mib;
  if (!lists_outside_use && gpu.outside >= k_worth_a_line) {
    std::string_view user = "programs that the driver does not list";
    if (gpu.device.shares_host_memory) {
      user = "the host, whose memory it shares";
    } else if (gpu.device.has_unlisted_desktop) {
      user = "the desktop, or programs that are not listed";
    }
    page.add(k_indent)
        .add(fmt::format("{} used by {}", format_size(gpu.outside), user), Ink::dim)
        .end_line();
  }
}

void add_held_back(Page& page, const Overview& overview, const Overview::Waiter& waiter) {
  std::vector<std::string> labels;
  for (const Overview::Gpu& gpu : overview.gpus) {
    if (gpu.held_for == waiter.id) {
      labels.push_back(gpu.device.label());
    }
  }
  if (!labels.empty()) {
    page.add(k_indent)
        .cell("", k_user_width)
        .add("held back for it: GPU " + join(labels, ","), Ink::yellow)
        .end_line();
  }
}

void add_queue(Page& page, const Overview& overview) {
  const std::vector<Overview::Waiter>& waiting = overview.waiting;
  page.end_line();
  page.add(fmt::format("Queue: {} waiting", counted(waiting.size(), "job")), Ink::bold).end_line();
  std::map<std::string, size_t> unlisted;
  for (size_t i = 0; i < waiting.size(); ++i) {
    const Overview::Waiter& waiter = waiting[i];
    if (i >= k_waiters_shown) {
      ++unlisted[*waiter.owner.user];
      continue;
    }
    const std::string what =
        describe_demand(waiter.demand) + (waiter.parent != 0 ? ", nested" : "");
    add_process_line(page.cell(fmt::format("{}.", i + 1), k_indent.size() - 1), waiter.owner, what,
                     waiter.stalled ? "stopped" : format_duration(waiter.age), Ink::plain);
    add_held_back(page, overview, waiter);
  }
  for (const auto& [user, count] : unlisted) {
    page.add(k_indent).cell(user, k_user_width).add(fmt::format("{} more", count)).end_line();
  }
}

}  // namespace

std::string status_text(const Overview& overview, const TextStyle& style) {
  Page page(style);
  const BarSymbols symbols = bar_symbols(style);
  page.add(fmt::format("{:28}{:28}{:>10} {:>4}", "GPU",
                       fmt::format(" {} used  {} reserved", symbols.used, symbols.reserved),
                       "memory", "load"),
           Ink::dim)
      .end_line();
  if (overview.gpus.empty()) {
    page.add("The driver finds no GPU.").end_line();
  }
  for (const Overview::Gpu& gpu : overview.gpus) {
    add_gpu(page, gpu);
  }
  if (!overview.waiting.empty()) {
    add_queue(page, overview);
  }
  page.end_line();
  page.add("Ledger: " + overview.ledger, Ink::dim).end_line();
  return page.text();
}

}  // namespace gpuseat::cli
