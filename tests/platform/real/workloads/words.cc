// Enough templates to keep a compiler busy for a moment.
#include <algorithm>
#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

static std::map<std::string, int> count(const std::vector<std::string> &words)
{
	std::map<std::string, int> counts;

	for (const auto &word : words)
		counts[word]++;
	return counts;
}

int main()
{
	std::vector<std::string> words;

	for (int i = 0; i < 1000; i++)
		words.push_back(std::to_string(i * i % 97));
	std::sort(words.begin(), words.end());
	try {
		return count(words).at("none");
	} catch (const std::out_of_range &) {
		std::printf("%zu\n", count(words).size());
	}
}
