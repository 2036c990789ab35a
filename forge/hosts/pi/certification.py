"""Has a Pi that is newer than the supported range certified before a session with restrictions relies on it."""

from forge.engine import Forge
from forge.records.certificates import find_certificate
from forge.session import effects
from forge.session.effects import Flow


class Certification:
    """Certifies a newer Pi at most once a session. A failure is not stored, so the next start tries again."""

    def __init__(self, forge: Forge) -> None:
        self._forge = forge
        self._certificate = find_certificate(forge.host.version, forge.host.folder)
        self._is_announced = False
        self._has_run = False

    def is_due(self) -> bool:
        if self._has_run or self._forge.problem or not self._forge.is_restricted:
            return False
        if self._certificate is None:
            return True
        if self._certificate.confined:
            return False
        # A pass from a time when the machine had no sandbox says nothing of how this Pi runs commands in one.
        self._forge.prepare_sandbox()
        return self._forge.expects_sandbox

    def run(self) -> Flow[None]:
        """Certify this Pi. An event that arrives meanwhile calls this too, and waits for the same result."""
        from forge.hosts.matrix import load_matrix

        forge, version = self._forge, self._forge.host.version
        if not self._is_announced:
            self._is_announced = True
            forge.notify(f"Pi {version} is newer than Forge knows, so Forge is certifying it. This happens once.")
        result = yield from effects.certify(needs_sandbox=forge.expects_sandbox)
        if self._has_run:
            return
        self._has_run = True
        if result.failure:
            forge.distrust_host(
                f"Forge cannot enforce your rules on Pi {version}: {result.failure}.\n"
                "Forge sends no request and runs no tool while any is in force. "
                f"Install a supported Pi with `{load_matrix().install_command}`, or upgrade Forge."
            )
        elif result.not_stored:
            forge.notify(f"Pi {version} is certified for this session only: {result.not_stored}", "warning")
        else:
            forge.notify(f"Pi {version} has passed, and is certified.")
