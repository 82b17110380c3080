#include "diagnose/rules.hpp"

#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

#include "diagnose/embedded.hpp"
#include "util/error.hpp"

namespace gpuseat::diagnose {
namespace {

using Node = toml::node_view<const toml::node>;

std::string text(Node node) {
  return node.value_or(std::string());
}

std::vector<Node> elements(Node node) {
  std::vector<Node> nodes;
  for (size_t index = 0; node[index]; ++index) {
    nodes.push_back(node[index]);
  }
  return nodes;
}

std::vector<std::string> texts(Node node) {
  std::vector<std::string> result;
  for (const Node element : node.is_string() ? std::vector{node} : elements(node)) {
    result.push_back(text(element));
  }
  return result;
}

Patterns patterns(Node node, Node names = {}) {
  Patterns result;
  for (std::string& expression : texts(node)) {
    for (size_t start = 0; (start = expression.rfind("<<")) != std::string::npos;) {
      const size_t length = expression.find(">>", start) - start + 2;
      const Node meaning = names[expression.substr(start + 2, length - 4)];
      if (!meaning) {
        throw Error("the pattern '{}' uses a name that is not defined", expression);
      }
      expression.replace(start, length, text(meaning));
    }
    result.emplace_back(std::move(expression));
  }
  return result;
}

Cause read_cause(Node table, Node names) {
  Cause cause{.id = text(table["id"]),
              .title = text(table["title"]),
              .reason = text(table["reason"]),
              .errors = patterns(table["errors"], names),
              .warnings = patterns(table["warnings"], names),
              .symptoms = patterns(table["symptoms"], names),
              .unless = patterns(table["unless"], names),
              .details = patterns(table["details"], names),
              .context = text(table["context"]),
              .takes_over = texts(table["takes_over"]),
              .explains = texts(table["explains"])};
  for (const Node fix : elements(table["fixes"])) {
    cause.fixes.push_back(texts(fix));
  }
  return cause;
}

Rules read_rules() {
  const toml::table causes = toml::parse(embedded::causes_toml);
  const toml::table context = toml::parse(embedded::context_toml);
  Rules result{.clues = patterns(context["clues"]),
               .source_lines = patterns(context["source_lines"])};
  for (const Node table : elements(causes["cause"])) {
    result.causes.push_back(read_cause(table, causes["names"]));
  }
  for (const Node table : elements(context["harmless"])) {
    result.harmless.push_back(
        {text(table["id"]), text(table["text"]), patterns(table["patterns"])});
  }
  return result;
}

}  // namespace

const Cause& Rules::cause(std::string_view id) const {
  const auto found = std::ranges::find(causes, id, &Cause::id);
  if (found == causes.end()) {
    throw Error("no rule describes the cause '{}'", id);
  }
  return *found;
}

const Rules& rules() {
  static const Rules parsed = read_rules();
  return parsed;
}

}  // namespace gpuseat::diagnose
