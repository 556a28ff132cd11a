// Where the user is: {agent, thread, view, run, token}. It is kept in the URL's fragment, which
// no server or proxy sees.
import { useEffect, useState } from "./vendor/preact.js";

export const currentPlace = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export const linkTo = (place) =>
  `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value))}`;

export function go(place, { replace = false } = {}) {
  if (replace) location.replace(linkTo(place));
  else location.hash = linkTo(place);
}

export function usePlace() {
  const [place, setPlace] = useState(currentPlace);
  useEffect(() => {
    const moved = () => setPlace(currentPlace());
    addEventListener("hashchange", moved);
    moved();
    return () => removeEventListener("hashchange", moved);
  }, []);
  return place;
}
