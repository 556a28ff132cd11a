/** Statuses after which the same request may succeed. */
export const PASSING = [502, 503, 504];

/** Wait before the next try, longer the more milliseconds it has been failing. */
export function backOff(failing) {
  const wait = Math.min(2000, 100 + failing / 2) * (0.5 + Math.random() / 2);
  return new Promise((resolve) => setTimeout(resolve, wait));
}

/** As HttpAgent reports a status. */
export async function refusal(response) {
  const text = await response.text();
  const json = response.headers.get("Content-Type")?.includes("application/json");
  const details = { status: response.status, payload: json ? JSON.parse(text) : text };
  return Object.assign(new Error(`HTTP ${response.status}: ${text}`), details);
}
