// These load three times as fast before tsx has registered its hooks. The tests start Node often.
import "deepagents";
import "langchain";
