// A settings parser, as everyday C++ has it: heavy headers, and templates over several types.
#include <algorithm>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <random>
#include <regex>
#include <sstream>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

using Value = std::variant<long, double, std::string>;
using Settings = std::map<std::string, std::vector<Value>>;

template <typename T> static std::optional<T> convert(const std::string &text)
{
	std::istringstream in(text);
	T value;

	if (in >> value && in.eof())
		return value;
	return std::nullopt;
}

static Value parse_value(const std::string &text)
{
	if (auto whole = convert<long>(text))
		return *whole;
	if (auto real = convert<double>(text))
		return *real;
	return text;
}

static Settings parse(std::istream &in)
{
	Settings settings;
	std::string name, text;

	while (std::getline(in >> std::ws, name, '=') && std::getline(in, text))
		settings[name].push_back(parse_value(text));
	return settings;
}

template <typename T> static void summarise(const std::vector<Value> &values, std::ostream &out)
{
	std::unordered_map<T, int> counts;
	std::vector<T> chosen;

	for (const auto &value : values)
		if (auto *own = std::get_if<T>(&value); own && !counts[*own]++)
			chosen.push_back(*own);
	std::stable_sort(chosen.begin(), chosen.end(), std::greater<T>());
	out << ' ' << std::accumulate(chosen.begin(), chosen.end(), T());
}

int main()
{
	const std::vector<std::function<void(const std::vector<Value> &, std::ostream &)>>
		reports = { summarise<long>, summarise<double>, summarise<std::string> };

	for (const auto &[name, values] : parse(std::cin)) {
		std::cout << name;
		for (const auto &report : reports)
			report(values, std::cout);
		std::cout << '\n';
	}
}
