#include "grammar/formats.h"

#include <map>

#include "grammar/regex.h"

namespace lockstep::grammar {
namespace {

// RFC 3339, from the year 1, with February 29 only in leap years.
std::string Date() {
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  const std::string year = R"(([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9]))";
  const std::string day =
      R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))";
  return fmt::format(R"(({0}-{1}|(\d\d{2}|{2}00)-02-29))", year, day, fourth);
}

std::string Ipv6() {
  const std::string group = "[0-9a-fA-F]{1,4}";
  const auto groups = [&](int min, int max) {
    return max == 0 ? "" : fmt::format("({0}(:{0}){{{1},{2}}})", group, min - 1, max - 1);
  };
  std::string pattern = groups(8, 8);
  for (int before = 0; before < 8; ++before) {
    pattern += fmt::format("|{}::({})?", groups(before, before), groups(1, 7 - before));
  }
  return pattern;
}

std::map<std::string, Automaton> BuildFormats() {
  const std::string clock = R"(([01]\d|2[0-3]):[0-5]\d)";
  const std::string time = fmt::format(R"({0}:[0-5]\d(\.\d{{1,9}})?(Z|[+-]{0}))", clock);
  const std::string hours = R"(T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S))";
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string label = "[A-Za-z0-9]+(-[A-Za-z0-9]+)*";
  const std::string atom = R"([\w!#$%&'*+/=?^`{|}~-]+)";
  const std::string in_path = R"(([\w.~!$&'()*+,;=:@-]|%[0-9A-Fa-f]{2}))";
  const std::string after_path = fmt::format(R"((\?({0}|[/?])*)?(#({0}|[/?])*)?)", in_path);
  const std::string authority = R"(//([\w.~:-]+@)?[\w.~-]*(:\d{1,5})?)";
  const std::string uri = fmt::format("[A-Za-z][A-Za-z0-9+.-]*:({0}(/{1}*)*|/?({1}+(/{1}*)*)?){2}",
                                      authority, in_path, after_path);
  const std::string relative = fmt::format(R"(({0}(/{1}*)*|/({1}+(/{1}*)*)?|[\w.~-]+(/{1}*)*)?{2})",
                                           authority, in_path, after_path);
  const std::string pointer = "(/([^/~]|~[01])*)*";
  const std::string ipv4 = fmt::format(R"({0}(\.{0}){{3}})", octet);
  const auto uuid = [](std::string_view version, std::string_view variant) {
    return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", "[0-9a-fA-F]",
                       version, variant);
  };

  std::map<std::string, std::string> patterns = {
      {"date", Date()},
      {"time", time},
      {"date-time", Date() + "T" + time},
      {"duration",
       fmt::format(R"(P((\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)({0})?|{0}|\d+W))", hours)},
      {"email", fmt::format(R"({0}(\.{0})*@{1}(\.{1})+)", atom, label)},
      // At most 63 characters to a label, and 253 in all.
      {"hostname",
       fmt::format(R"({0}(\.{0}){{0,5}})", "[A-Za-z0-9]([A-Za-z0-9-]{0,39}[A-Za-z0-9])?")},
      {"ipv4", ipv4},
      {"ipvanyaddress", ipv4 + "|" + Ipv6()},
      {"ipv6", Ipv6()},
      {"uuid", uuid("[0-9a-fA-F]", "[0-9a-fA-F]")},
      {"relative-json-pointer", R"((0|[1-9]\d*)(#|)" + pointer + ")"},
      {"uri", uri},
      {"uri-reference", uri + "|" + relative},
      {"json-pointer", pointer},
  };
  for (const std::string version : {"1", "3", "4", "5", "6", "7", "8"}) {
    patterns["uuid" + version] = uuid(version, "[89abAB]");
  }
  std::map<std::string, Automaton> formats;
  Effort effort;
  for (const auto& [name, pattern] : patterns) {
    formats[name] = RegexAutomaton(pattern, effort);
  }
  return formats;
}

}  // namespace

const Automaton* FormatAutomaton(const std::string& name) {
  static const std::map<std::string, Automaton> formats = BuildFormats();
  const auto format = formats.find(name);
  return format == formats.end() ? nullptr : &format->second;
}

}  // namespace lockstep::grammar
